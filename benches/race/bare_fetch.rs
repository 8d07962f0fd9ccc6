//! The floor: reqwest fetching each page every five seconds and dropping it, on one thread that wakes every 50 ms.

use std::time::Duration;

const TICKS: usize = 100;

pub fn run(file: &str) {
    let urls: Vec<reqwest::Url> =
        std::fs::read_to_string(file).unwrap().lines().map(|url| url.parse().unwrap()).collect();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap();
        let mut ticks = tokio::time::interval(Duration::from_millis(50));
        for share in urls.chunks(urls.len().div_ceil(TICKS)).cycle() {
            ticks.tick().await;
            for request in share.iter().map(|url| client.get(url.clone())) {
                tokio::spawn(async move {
                    let mut response = request.send().await.unwrap();
                    while response.chunk().await.unwrap().is_some() {}
                });
            }
        }
    });
}
