"""The fetcher, the work queue, and the pass over one router."""
