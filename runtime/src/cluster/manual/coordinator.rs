//! Process 0's threads: they admit the processes, serve their MPI, and end the job if one is lost.

use std::collections::btree_map::{BTreeMap, Entry};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::admission::{self, RankClaim, SecretKey};
use super::connection::{self, Connection, Message};
use super::pmi::{FINALIZE_ACK, PmiReply, PmiServer};

const POLL: Duration = Duration::from_millis(10);
const MOST_NAMED: usize = 10;

enum ConnectionEvent {
    Arrived(RankClaim, TcpStream),
    Refused,
    Request(usize, String),
    Gone(usize),
}

pub fn lost(rank: usize) -> String {
    format!("process {rank} has failed, been killed or become unreachable")
}

pub fn serve(
    listener: TcpListener,
    key: SecretKey,
    size: usize,
    timeout: Duration,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (sender, events) = mpsc::channel();
    let mut coordinator = Coordinator { size, events, members: BTreeMap::new() };
    thread::Builder::new().spawn(move || {
        let admitted = coordinator.admit(listener, key, sender, timeout);
        if let Err(why) = admitted.and_then(|()| coordinator.answer()) {
            coordinator.send_to_all(&Message::Ended(why));
        }
    })?;
    Ok(())
}

struct Coordinator {
    size: usize,
    events: Receiver<ConnectionEvent>,
    members: BTreeMap<usize, TcpStream>,
}

impl Coordinator {
    /// The port closes when this returns.
    fn admit(
        &mut self,
        listener: TcpListener,
        key: SecretKey,
        sender: Sender<ConnectionEvent>,
        timeout: Duration,
    ) -> Result<(), String> {
        let (began, mut has_refused, mut verdict) = (Instant::now(), false, Ok(()));
        loop {
            while let Ok((stream, _)) = listener.accept() {
                let sender = sender.clone();
                // A caller that gets no thread calls again.
                let _ =
                    thread::Builder::new().spawn(move || handle_connection(stream, key, &sender));
            }
            match self.events.recv_timeout(POLL) {
                Ok(ConnectionEvent::Arrived(claim, stream)) => {
                    verdict = verdict.and(self.register(claim, stream))
                }
                Ok(ConnectionEvent::Refused) => has_refused = true,
                Ok(ConnectionEvent::Request(rank, _) | ConnectionEvent::Gone(rank)) => {
                    verdict = verdict.and(Err(lost(rank)));
                }
                Err(_) => {}
            }
            // Process 0 has to be in, to hear the outcome.
            if !self.members.contains_key(&0) {
                continue;
            }
            if verdict.is_err() || self.members.len() == self.size {
                return verdict.map(|()| self.send_to_all(&Message::Assembled));
            }
            if began.elapsed() > timeout {
                return Err(self.missing_ranks(timeout, has_refused));
            }
        }
    }

    fn register(&mut self, claim: RankClaim, stream: TcpStream) -> Result<(), String> {
        let RankClaim { rank, size } = claim;
        let why = if size != self.size {
            format!("⟨num-processes⟩ is {} in process 0, and {size} in process {rank}", self.size)
        } else if let Entry::Vacant(entry) = self.members.entry(rank) {
            entry.insert(stream);
            return Ok(());
        } else {
            format!("two processes have ⟨process-id {rank}⟩")
        };
        let _ = connection::send(&stream, &Message::Ended(why.clone()));
        Err(why)
    }

    fn missing_ranks(&self, timeout: Duration, has_refused: bool) -> String {
        let absent = (0..self.size).filter(|rank| !self.members.contains_key(rank));
        let named: Vec<_> = absent.take(MOST_NAMED).map(|rank| rank.to_string()).collect();
        let count = self.size - self.members.len();
        let refusal = "\n  note: A caller without the run's secret was refused.";
        format!(
            "{count} of {} processes did not arrive within {timeout:?}: ⟨process-id⟩ {}{}{}",
            self.size,
            named.join(", "),
            if count > MOST_NAMED { ", …" } else { "" },
            if has_refused { refusal } else { "" }
        )
    }

    fn answer(&mut self) -> Result<(), String> {
        let mut server = PmiServer::new(self.size);
        for event in &self.events {
            let (rank, request) = match event {
                ConnectionEvent::Request(rank, request) => (rank, request),
                ConnectionEvent::Gone(rank) => return Err(lost(rank)),
                ConnectionEvent::Arrived(..) | ConnectionEvent::Refused => continue,
            };
            match server.answer(&request) {
                // A connection that has broken gives an event of its own.
                PmiReply::ToCaller(line) => {
                    drop(connection::send(&self.members[&rank], &Message::Answer(line)))
                }
                PmiReply::ToAll(line) => {
                    self.send_to_all(&Message::Answer(line.into()));
                    if line == FINALIZE_ACK {
                        break;
                    }
                }
                PmiReply::NotYet => {}
                PmiReply::Abort => return Err(lost(rank)),
                PmiReply::Unsupported => {
                    return Err(format!("the MPI library asks for more than PMI-1 has: {request}"));
                }
            }
        }
        Ok(())
    }

    /// Process 0 comes last, since it may end when it hears.
    fn send_to_all(&self, message: &Message) {
        for member in self.members.values().rev() {
            let _ = connection::send(member, message);
        }
    }
}

/// Turns one connection into events. Nothing that a stranger sends gets further than this.
fn handle_connection(
    stream: TcpStream,
    key: SecretKey,
    events: &Sender<ConnectionEvent>,
) -> Option<()> {
    stream.set_nonblocking(false).ok()?;
    let mut connection = Connection::new(stream).ok()?;
    let Some(claim) = admission::authenticate_caller(&mut connection, &key).ok()? else {
        return events.send(ConnectionEvent::Refused).ok();
    };
    connection.wait_at_most(None).ok()?;
    events.send(ConnectionEvent::Arrived(claim, connection.writer().ok()?)).ok()?;
    while let Ok(request) = connection.line() {
        events.send(ConnectionEvent::Request(claim.rank, request)).ok()?;
    }
    events.send(ConnectionEvent::Gone(claim.rank)).ok()
}
