//! Runs the real binary, for tests and benchmarks.

#![allow(dead_code, reason = "the tests and the benchmarks each use a part")]

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);

/// A child process that is killed when dropped.
pub(crate) struct ChildProcess(pub(crate) Child);

pub(crate) struct ProxyProcess {
    pub(crate) bootstrap: SocketAddr,
    pub(crate) admin: SocketAddr,
    pub(crate) process: ChildProcess,
    pub(crate) dir: TempDir,
}

impl ChildProcess {
    pub(crate) fn get_pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    pub(crate) fn send_signal(&self, signal: Signal) {
        kill(self.get_pid(), signal).unwrap();
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl ProxyProcess {
    /// `settings` follows the `[kafka]`, `[admin]` and `[listen]` tables of `proxy.toml` in `dir`.
    pub(crate) fn start(dir: TempDir, broker: &str, settings: &str) -> Self {
        let admin = find_free_port_range();
        let bootstrap = SocketAddr::new(admin.ip(), admin.port() + 1);
        let config = format!(
            "state_dir = 'state'\n[kafka]\nbootstrap = ['{broker}']\n\
             [admin]\nbind = '{admin}'\n[listen]\nbind = '{bootstrap}'\n{settings}"
        );
        write_file(dir.path(), "proxy.toml", &config);
        let process = spawn_proxy(dir.path(), admin);
        Self {
            bootstrap,
            admin,
            process,
            dir,
        }
    }

    pub(crate) fn restart_process(&mut self) {
        self.process.send_signal(Signal::SIGKILL);
        self.process.0.wait().unwrap();
        self.process = spawn_proxy(self.dir.path(), self.admin);
    }

    /// Edits `proxy.toml`, and waits until the proxy has attempted a reload.
    pub(crate) fn edit_config(&self, transform: impl FnOnce(String) -> String) {
        let path = self.dir.path().join("proxy.toml");
        let count_reloads = || self.get_metric("schemagate_reloads_total");
        let initial_reload_count = count_reloads();
        fs::write(&path, transform(fs::read_to_string(&path).unwrap())).unwrap();
        wait_until("the proxy attempts a reload", || {
            count_reloads() > initial_reload_count
        });
    }

    pub(crate) fn read_log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    /// Returns the sum of the series whose names and labels start with `prefix`.
    pub(crate) fn get_metric(&self, prefix: &str) -> f64 {
        let (_, text) = send_http_request(self.admin, "GET /metrics", "").unwrap();
        let series = text.lines().filter(|line| line.starts_with(prefix));
        series
            .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
            .sum()
    }
}

fn spawn_proxy(dir: &Path, admin: SocketAddr) -> ChildProcess {
    let log_file = fs::File::create(dir.join("log")).unwrap();
    let mut process = ChildProcess(
        build_schemagate_command(dir)
            .arg("run")
            .stderr(log_file)
            .spawn()
            .unwrap(),
    );
    wait_until("the proxy is ready", || {
        let exit_status = process.0.try_wait().unwrap();
        assert!(
            exit_status.is_none(),
            "{}",
            fs::read_to_string(dir.join("log")).unwrap()
        );
        send_http_request(admin, "GET /readyz", "").is_some_and(|(status, _)| status == 200)
    });
    process
}

pub(crate) fn build_schemagate_command(dir: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_schemagate"));
    command.current_dir(dir);
    command
}

pub(crate) fn write_file(dir: &Path, name: &str, text: &str) -> PathBuf {
    let path = dir.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

/// Returns the first of eight consecutive free loopback ports. They are below the ephemeral range,
/// so that no outgoing connection takes one before it is bound.
pub(crate) fn find_free_port_range() -> SocketAddr {
    static NEXT_BLOCK: AtomicU16 = AtomicU16::new(0);
    loop {
        let block = (std::process::id() as u16 % 8 * 125 + NEXT_BLOCK.fetch_add(1, Relaxed)) % 1000;
        let first_port = 10_000 + block * 8;
        if (first_port..first_port + 8)
            .all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        {
            return (Ipv4Addr::LOCALHOST, first_port).into();
        }
    }
}

/// `request` is a method and a path. Returns the status code and the body.
pub(crate) fn send_http_request(
    server: SocketAddr,
    request: &str,
    body: &str,
) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(server).ok()?;
    let len = body.len();
    write!(
        stream,
        "{request} HTTP/1.0\r\nHost: {server}\r\nContent-Length: {len}\r\n\r\n{body}"
    )
    .ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

pub(crate) fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "timed out waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}
