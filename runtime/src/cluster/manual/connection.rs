//! The connection between a process and process 0: lines of JSON, and MPI's own lines of PMI.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use socket2::{SockRef, TcpKeepalive};

const LONGEST_LINE: u64 = 1 << 16;
/// For each step of connecting and authenticating.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// From process 0 to a process that it has admitted.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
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
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        // A node that loses power closes nothing. With this, its connection fails within a minute.
        let [idle, interval] = [10, 5].map(Duration::from_secs);
        let probes = TcpKeepalive::new().with_time(idle).with_interval(interval);
        SockRef::from(&stream).set_tcp_keepalive(&probes).ok();
        Ok(Connection(BufReader::new(stream)))
    }

    pub fn connect(address: &str) -> io::Result<Connection> {
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for address in address.to_socket_addrs()? {
            connected =
                connected.or_else(|_| TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT));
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
