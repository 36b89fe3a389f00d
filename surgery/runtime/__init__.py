"""Running models: sessions, batching, threads and the memory budget."""
