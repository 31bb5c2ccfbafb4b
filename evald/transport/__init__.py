"""HTTP and model clients, with their proxies, certificates, rate limits and retries."""
