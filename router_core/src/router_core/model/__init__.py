"""Plain data: options, jobs, events and a channel's policy. No I/O."""
