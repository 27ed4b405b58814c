//! The connection between a process and process 0: lines of JSON, and MPI's own lines of PMI.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const LONGEST_LINE: u64 = 1 << 16;
/// For each step of getting in.
const PATIENCE: Duration = Duration::from_secs(5);

/// From process 0 to a process that it has admitted.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum CoordinatorMessage {
    Assembled,
    /// A line of PMI.
    Answer(String),
    /// The job is over, for this reason.
    Ended(String),
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        #[cfg(target_os = "linux")]
        keep_alive(&stream);
        Ok(Connection(BufReader::new(stream)))
    }

    pub fn connect(address: &str) -> io::Result<Connection> {
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for address in address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
        }
        Connection::new(connected?)
    }

    pub fn wait_at_most(&self, time: Option<Duration>) -> io::Result<()> {
        self.0.get_ref().set_read_timeout(time)
    }

    pub fn writer(&self) -> io::Result<TcpStream> {
        self.0.get_ref().try_clone()
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        send(self.0.get_ref(), message)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let foreign = |_| io::Error::other("what answers there is not forge");
        serde_json::from_str(&self.line()?).map_err(foreign)
    }

    pub fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.by_ref().take(LONGEST_LINE).read_line(&mut line)?;
        line.strip_suffix('\n').map(String::from).ok_or(ErrorKind::UnexpectedEof.into())
    }
}

pub fn send(mut stream: &TcpStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

/// A node that loses power closes nothing. With this, its connection fails within a minute.
#[cfg(target_os = "linux")]
fn keep_alive(stream: &TcpStream) {
    use libc::{IPPROTO_TCP, SO_KEEPALIVE, SOL_SOCKET, TCP_KEEPIDLE, TCP_KEEPINTVL, c_int};
    let options: [(c_int, c_int, c_int); 3] = [
        (SOL_SOCKET, SO_KEEPALIVE, 1),
        (IPPROTO_TCP, TCP_KEEPIDLE, 10),
        (IPPROTO_TCP, TCP_KEEPINTVL, 5),
    ];
    let socket = std::os::fd::AsRawFd::as_raw_fd(stream);
    for (level, name, value) in options {
        // SAFETY: each option is one int.
        unsafe { libc::setsockopt(socket, level, name, (&raw const value).cast(), 4) };
    }
}
