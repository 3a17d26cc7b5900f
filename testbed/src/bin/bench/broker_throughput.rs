//! Model calls through the tunnel and the broker from many sandboxes at once, beside the same calls
//! made straight to the server.
//!
//! Each call repeats its conversation and adds a file of the target, so the host parses it, traces
//! it for coverage and meters its reply, as with a real agent.

use std::cell::RefCell;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use doublecheck_testbed::{Response, Server, TestEnv, Value, json, wait_until};

use crate::measure::{interleave, print_row};
use crate::source::source;

const ROUNDS: usize = 5;
const SANDBOXES: usize = 16;
const TURNS: usize = 40;
const CALLS: usize = SANDBOXES * TURNS;
/// The system prompt and the tools' descriptions.
const PREAMBLE_BYTES: usize = 30_000;
const FILE_BYTES: usize = 8000;
const DELTAS: usize = 100;
const MODEL: &str = "claude-haiku-5-5";

/// One `curl`, and so one connection, makes all the calls of a conversation. A pause on either side
/// keeps the start and the end of the sandbox out of the measure.
const CONVERSE: &str = r#"
calls=()
for call in "$TARGET"/calls/{pause,turn-*,pause}.json; do
  calls+=(--next -fsS --noproxy '*' -o /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" -H expect:
    -H 'content-type: application/json' --data-binary "@$call" "$ANTHROPIC_BASE_URL/v1/messages")
done
curl --fail-early "${calls[@]:1}" || exit
"#;

pub fn run() {
    let env = TestEnv::new();
    let sent = generate(&env);
    env.stand_in(&format!("{CONVERSE}report; finish"));
    let host_cpu = RefCell::new(Vec::new());
    let direct = || {
        let upstream = Upstream::start(&env);
        let start = |_| {
            let mut bash = env.program("bash");
            bash.env("TARGET", env.target()).args(["-c", CONVERSE]);
            env.start(bash)
        };
        let clients: Vec<_> = (0..SANDBOXES).map(start).collect();
        let (elapsed, _) = upstream.measure(|| Duration::ZERO);
        for client in clients {
            client.wait().expect_code(0);
        }
        elapsed
    };
    let brokered = || {
        let upstream = Upstream::start(&env);
        let host = env.spawn(["check", "--no-cache", "--parallel", &SANDBOXES.to_string()]);
        let (elapsed, cpu) = upstream.measure(|| cpu_time(host.pid()));
        host.wait().expect_code(0);
        let check = env.last_run().check("c0");
        assert_eq!(check["coverage"]["seen"], TURNS);
        assert!(check["usage"]["output_tokens"].as_u64() >= Some((TURNS * DELTAS) as u64));
        host_cpu.borrow_mut().push(cpu);
        elapsed
    };
    let [direct, brokered] = interleave(ROUNDS, [&direct, &brokered]);

    let received = reply().concat().len();
    let kilobytes = (sent / TURNS / 1000, received / 1000);
    print_row(
        "load",
        &format!(
            "{CALLS} calls of {} kB on average, with replies of {} kB",
            kilobytes.0, kilobytes.1
        ),
    );
    let megabytes = (SANDBOXES * sent + CALLS * received) as f64 / 1e6;
    for (label, side) in [
        ("straight to the server", direct),
        ("through the broker", brokered),
    ] {
        side.print(label);
        let seconds = side.median_ms() / 1000.0;
        let rates = (CALLS as f64 / seconds, megabytes / seconds);
        print_row(
            "",
            &format!("{:.0} requests/s, {:.0} MB/s", rates.0, rates.1),
        );
    }
    let mut host_cpu = host_cpu.into_inner().split_off(1);
    host_cpu.sort();
    let per_call = host_cpu[host_cpu.len() / 2].as_secs_f64() * 1000.0 / CALLS as f64;
    print_row("host's CPU time per request", &format!("{per_call:.2} ms"));
}

/// Writes the target, its checks and the calls, and gives the bytes of one conversation's calls.
fn generate(env: &TestEnv) -> usize {
    // Agents that explore wait for no other's first reply, so all of them can pause at once.
    for n in 0..SANDBOXES {
        env.add_check(
            &format!("c{n}"),
            &format!("---\npaths: src\nshard: false\n---\nApply standard-{n}."),
        );
    }
    let call = |system: &str, messages: &[Value]| {
        json!({"model": MODEL, "max_tokens": 4096, "stream": true, "system": system, "messages": messages})
            .to_string()
    };
    let mut messages = vec![json!({"role": "user", "content": "Inspect the target."})];
    env.write("calls/pause.json", call("", &messages));
    let (system, mut sent) = (source("preamble", PREAMBLE_BYTES), 0);
    for turn in 0..TURNS {
        let (id, path) = (format!("toolu_{turn}"), format!("src/file{turn}.js"));
        let text = source(&format!("file{turn}"), FILE_BYTES);
        env.write(&path, &text);
        let read =
            json!({"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": path}});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": text});
        messages.push(json!({"role": "assistant", "content": [read]}));
        messages.push(json!({"role": "user", "content": [result]}));
        let body = call(&system, &messages);
        sent += body.len();
        env.write(format!("calls/turn-{turn:02}.json"), body);
    }
    env.write(".gitignore", "calls\n").commit("Start");
    sent
}

fn reply() -> Vec<String> {
    let delta = json!({"type": "text_delta", "text": " the loader hides"});
    let start = json!({"model": MODEL, "usage": {"input_tokens": 1000, "output_tokens": 1}});
    let mut events = vec![json!({"type": "message_start", "message": start})];
    events.extend(vec![
        json!({"type": "content_block_delta", "index": 0, "delta": delta});
        DELTAS
    ]);
    events.push(json!({"type": "message_delta", "usage": {"output_tokens": DELTAS}}));
    events.push(json!({"type": "message_stop"}));
    let render = |data: &Value| {
        format!(
            "event: {}\ndata: {data}\n\n",
            data["type"].as_str().unwrap()
        )
    };
    events.iter().map(render).collect()
}

/// A server that parses nothing, so as to leave the CPU to what is measured.
struct Upstream {
    server: Server,
    /// How many pauses have begun, and how many may end.
    pauses: Arc<[AtomicUsize; 2]>,
}

impl Upstream {
    fn start(env: &TestEnv) -> Self {
        let pauses = Arc::<[AtomicUsize; 2]>::default();
        let (shared, reply) = (pauses.clone(), reply());
        let server = Server::start(move |request| {
            if request.body.len() < PREAMBLE_BYTES {
                let [begun, released] = &*shared;
                let number = begun.fetch_add(1, SeqCst);
                wait_until("the pause ends", || number < released.load(SeqCst));
            }
            Response::events(reply.clone())
        });
        env.set("ANTHROPIC_BASE_URL", server.url());
        Self { server, pauses }
    }

    /// The time from the first pause to the second, and how far `clock` went meanwhile.
    fn measure(&self, clock: impl Fn() -> Duration) -> (Duration, Duration) {
        let [begun, released] = &*self.pauses;
        let [start, end] = [SANDBOXES, 2 * SANDBOXES].map(|all| {
            wait_until("every client pauses", || begun.load(SeqCst) == all);
            let readings = (Instant::now(), clock());
            released.store(all, SeqCst);
            readings
        });
        assert_eq!(self.server.requests().len(), CALLS + 2 * SANDBOXES);
        (end.0 - start.0, end.1 - start.1)
    }
}

/// User and system time of all of a process's threads, without its children.
fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the host lives");
    let (_, fields) = stat.rsplit_once(") ").expect("a name in brackets");
    let ticks = fields.split(' ').skip(11).take(2);
    let ticks: u64 = ticks.map(|field| field.parse::<u64>().unwrap()).sum();
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}
