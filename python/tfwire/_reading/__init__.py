"""From sources to steps: files, bytes, records, envelopes, validated StepStats."""
