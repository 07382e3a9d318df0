"""Commands and queues, the loop, approvals and compaction."""
