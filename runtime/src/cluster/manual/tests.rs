//! Processes meet on loopback, as threads and without MPI.

use std::thread::{self, JoinHandle};

use super::*;

const LONG: Duration = Duration::from_secs(60);

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn start(
    address: &str,
    rank: usize,
    size: usize,
    secret: Secret,
    timeout: Duration,
) -> JoinHandle<Result<Connection, String>> {
    let launch = ManualLaunch { address: address.into(), rank, size, secret };
    thread::spawn(move || launch.rendezvous(timeout).map_err(|error| error.to_string()))
}

fn text(secret: &str) -> Secret {
    Secret::Text(secret.into())
}

fn failure(process: JoinHandle<Result<Connection, String>>) -> String {
    process.join().unwrap().err().expect("it fails")
}

#[test]
fn processes_meet_through_a_folder_and_hear_of_a_loss() {
    let (address, scratch) = (free_address(), tempfile::tempdir().unwrap());
    let folder = scratch.path().join("run");
    let started =
        [2, 1, 0].map(|rank| start(&address, rank, 3, Secret::InFolder(folder.clone()), LONG));
    let [last, mut middle, mut first] = started.map(|process| process.join().unwrap().unwrap());
    assert!(!folder.exists(), "the secret is lost");

    let ask = |connection: &mut Connection, request: &str| {
        writeln!(connection.writer().unwrap(), "{request}").unwrap();
        connection.receive::<Message>().unwrap()
    };
    ask(&mut first, "cmd=put kvsname=k key=card value=a b=c");
    let answer = Message::Answer("cmd=get_result rc=0 msg=success value=a b=c".into());
    assert_eq!(ask(&mut middle, "cmd=get kvsname=k key=card"), answer);

    drop(last);
    assert_eq!(middle.receive::<Message>().unwrap(), Message::Ended(coordinator::lost(2)));
}

#[test]
fn a_caller_without_the_secret_is_refused_and_the_launch_goes_on() {
    let address = free_address();
    let first = start(&address, 0, 2, text("right"), LONG);
    assert!(failure(start(&address, 1, 2, text("wrong"), LONG)).contains("different secrets"));
    let _silent = TcpStream::connect(&address).unwrap();
    TcpStream::connect(&address).unwrap().write_all(b"cmd=abort\n").unwrap();
    let second = start(&address, 1, 2, text("right"), LONG);
    assert!(first.join().unwrap().is_ok() && second.join().unwrap().is_ok());
}

#[test]
fn places_that_do_not_fit_end_the_launch() {
    let address = free_address();
    let started = [(0, 3), (1, 2)].map(|(rank, size)| start(&address, rank, size, text("s"), LONG));
    for process in started {
        assert_eq!(failure(process), "⟨num-processes⟩ is 3 in process 0, and 2 in process 1");
    }
    let address = free_address();
    let started = [0, 1, 1].map(|rank| start(&address, rank, 3, text("s"), LONG));
    for process in started {
        assert_eq!(failure(process), "two processes have ⟨process-id 1⟩");
    }
}

#[test]
fn those_who_never_arrive_are_named() {
    let alone = start(&free_address(), 0, 3, text("s"), RETRY);
    assert_eq!(failure(alone), "2 of 3 processes did not arrive within 100ms: ⟨process-id⟩ 1, 2");
}
