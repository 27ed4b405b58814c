//! The serving side of PMI-1: a table of keys and values, and a barrier.

use std::collections::HashMap;

pub const FINALIZE_ACK: &str = "cmd=finalize_ack";

#[derive(Debug, PartialEq, Eq)]
pub enum PmiReply {
    ToCaller(String),
    /// The caller was the last to arrive.
    ToAll(&'static str),
    NotYet,
    Abort,
    Unsupported,
}

pub struct PmiServer {
    size: usize,
    table: HashMap<String, String>,
    waiting: usize,
}

impl PmiServer {
    pub fn new(size: usize) -> PmiServer {
        PmiServer { size, table: HashMap::new(), waiting: 0 }
    }

    pub fn answer(&mut self, request: &str) -> PmiReply {
        // A value comes last, and may hold spaces.
        let (fields, value) = request.split_once(" value=").unwrap_or((request, ""));
        let field = |name| fields.split(' ').find_map(|pair| pair.strip_prefix(name)).unwrap_or("");
        PmiReply::ToCaller(match field("cmd=") {
            "init" if field("pmi_version=") == "1" => {
                "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0".into()
            }
            "get_maxes" => "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            "get_appnum" => "cmd=appnum appnum=0".into(),
            "get_my_kvsname" => format!("cmd=my_kvsname kvsname=forge_{}", std::process::id()),
            "get_universe_size" => format!("cmd=universe_size size={}", self.size),
            "put" => {
                self.table.insert(field("key=").into(), value.into());
                "cmd=put_result rc=0 msg=success".into()
            }
            // Without `PMI_process_mapping`, the processes compare their hosts' names.
            "get" => match self.table.get(field("key=")) {
                Some(value) => format!("cmd=get_result rc=0 msg=success value={value}"),
                None => "cmd=get_result rc=-1 msg=key_not_found value=unknown".into(),
            },
            "barrier_in" => return self.barrier("cmd=barrier_out"),
            // Process 0 must not leave while another still needs it.
            "finalize" => return self.barrier(FINALIZE_ACK),
            "abort" => return PmiReply::Abort,
            _ => return PmiReply::Unsupported,
        })
    }

    fn barrier(&mut self, release: &'static str) -> PmiReply {
        self.waiting = (self.waiting + 1) % self.size;
        if self.waiting == 0 { PmiReply::ToAll(release) } else { PmiReply::NotYet }
    }
}
