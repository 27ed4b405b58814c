//! Process 0's threads: they admit the processes, serve their MPI, and end the job if one is lost.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::admission::{self, Key, Ticket};
use super::pmi::{FAREWELL, Reply, Server};
use super::wire::{self, Notice, Wire};

const POLL: Duration = Duration::from_millis(10);
const MOST_NAMED: usize = 10;

enum Event {
    Arrived(Ticket, TcpStream),
    Refused,
    Request(usize, String),
    Gone(usize),
}

pub fn gone(rank: usize) -> String {
    format!("process {rank} has failed, been killed or become unreachable")
}

pub fn serve(listener: TcpListener, key: Key, size: usize, timeout: Duration) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (sender, events) = mpsc::channel();
    let mut coordinator = Coordinator { size, events, members: BTreeMap::new() };
    thread::Builder::new().spawn(move || {
        let admitted = coordinator.admit(listener, key, sender, timeout);
        if let Err(why) = admitted.and_then(|()| coordinator.answer()) {
            coordinator.tell_all(&Notice::Ended(why));
        }
    })?;
    Ok(())
}

struct Coordinator {
    size: usize,
    events: Receiver<Event>,
    members: BTreeMap<usize, TcpStream>,
}

impl Coordinator {
    /// The port closes when this returns.
    fn admit(
        &mut self,
        listener: TcpListener,
        key: Key,
        sender: Sender<Event>,
        timeout: Duration,
    ) -> Result<(), String> {
        let (began, mut has_refused, mut verdict) = (Instant::now(), false, Ok(()));
        loop {
            while let Ok((stream, _)) = listener.accept() {
                let sender = sender.clone();
                // A caller that gets no thread calls again.
                let _ = thread::Builder::new().spawn(move || attend(stream, key, &sender));
            }
            match self.events.recv_timeout(POLL) {
                Ok(Event::Arrived(ticket, stream)) => {
                    verdict = verdict.and(self.seat(ticket, stream))
                }
                Ok(Event::Refused) => has_refused = true,
                Ok(Event::Request(rank, _) | Event::Gone(rank)) => {
                    verdict = verdict.and(Err(gone(rank)));
                }
                Err(_) => {}
            }
            // Process 0 has to be in, to hear the outcome.
            if !self.members.contains_key(&0) {
                continue;
            }
            if verdict.is_err() || self.members.len() == self.size {
                return verdict.map(|()| self.tell_all(&Notice::Assembled));
            }
            if began.elapsed() > timeout {
                return Err(self.absentees(timeout, has_refused));
            }
        }
    }

    fn seat(&mut self, Ticket { rank, size }: Ticket, stream: TcpStream) -> Result<(), String> {
        let why = if size != self.size {
            format!("--num-processes is {} in process 0, and {size} in process {rank}", self.size)
        } else if let Entry::Vacant(seat) = self.members.entry(rank) {
            seat.insert(stream);
            return Ok(());
        } else {
            format!("two processes have --process-id {rank}")
        };
        let _ = wire::send(&stream, &Notice::Ended(why.clone()));
        Err(why)
    }

    fn absentees(&self, timeout: Duration, has_refused: bool) -> String {
        let absent = (0..self.size).filter(|rank| !self.members.contains_key(rank));
        let named: Vec<_> = absent.take(MOST_NAMED).map(|rank| rank.to_string()).collect();
        let count = self.size - self.members.len();
        format!(
            "{count} of {} processes did not arrive within {timeout:?}: --process-id {}{}{}",
            self.size,
            named.join(", "),
            if count > MOST_NAMED { ", …" } else { "" },
            if has_refused {
                "\n  note: A caller without the run's secret was refused."
            } else {
                ""
            }
        )
    }

    fn answer(&mut self) -> Result<(), String> {
        let mut server = Server::new(self.size);
        for event in &self.events {
            let (rank, request) = match event {
                Event::Request(rank, request) => (rank, request),
                Event::Gone(rank) => return Err(gone(rank)),
                Event::Arrived(..) | Event::Refused => continue,
            };
            match server.answer(&request) {
                // A connection that has broken gives an event of its own.
                Reply::ToCaller(line) => {
                    drop(wire::send(&self.members[&rank], &Notice::Answer(line)))
                }
                Reply::ToAll(line) => {
                    self.tell_all(&Notice::Answer(line.into()));
                    if line == FAREWELL {
                        break;
                    }
                }
                Reply::NotYet => {}
                Reply::Abort => return Err(gone(rank)),
                Reply::Unsupported => {
                    return Err(format!("the MPI library asks for more than PMI-1 has: {request}"));
                }
            }
        }
        Ok(())
    }

    /// Process 0 comes last, since it may end when it hears.
    fn tell_all(&self, notice: &Notice) {
        for member in self.members.values().rev() {
            let _ = wire::send(member, notice);
        }
    }
}

/// Turns one connection into events. Nothing that a stranger sends gets further than this.
fn attend(stream: TcpStream, key: Key, events: &Sender<Event>) -> Option<()> {
    stream.set_nonblocking(false).ok()?;
    let mut wire = Wire::new(stream).ok()?;
    let Some(ticket) = admission::examine(&mut wire, &key).ok()? else {
        return events.send(Event::Refused).ok();
    };
    wire.wait_at_most(None).ok()?;
    events.send(Event::Arrived(ticket, wire.writer().ok()?)).ok()?;
    while let Ok(request) = wire.line() {
        events.send(Event::Request(ticket.rank, request)).ok()?;
    }
    events.send(Event::Gone(ticket.rank)).ok()
}
