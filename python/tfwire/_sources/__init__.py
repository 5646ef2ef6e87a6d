"""Where bytes come from: paths, URLs, pipes and memory."""
