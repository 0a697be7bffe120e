"""The contract checks on the commits before and after real bug fixes. See README.md."""
