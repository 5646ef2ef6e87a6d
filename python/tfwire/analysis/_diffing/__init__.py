"""The parts of `diff`. docs/diff.md has its rules, and how they were measured."""
