// SPDX-License-Identifier: GPL-2.0-or-later
// rayon and tokio size their pools by this call.

fn is_held() -> bool {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t"));
    list.unwrap().parse::<u32>().is_ok()
}

fn main() {
    while !is_held() {
        let began = std::time::Instant::now();
        while began.elapsed().as_millis() < 5 {}
    }
    println!("{}", std::thread::available_parallelism().unwrap());
    loop {
        std::hint::spin_loop();
    }
}
