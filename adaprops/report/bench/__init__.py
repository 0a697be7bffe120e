"""A benchmark run as its answer, its tables with their method, and its charts."""
