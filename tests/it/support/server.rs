//! The TCP server shared by the fake broker and the fake registry.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// Listens on a free loopback port, and calls `handler` for each connection on its own thread.
pub(super) fn spawn_server<S: Default + Send + 'static>(
    handler: fn(TcpStream, &Mutex<S>) -> Option<()>,
) -> (SocketAddr, Arc<Mutex<S>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<S>>::default());
    let shared_state = state.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let state = shared_state.clone();
            std::thread::spawn(move || handler(stream, &state));
        }
    });
    (address, state)
}
