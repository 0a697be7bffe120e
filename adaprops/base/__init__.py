"""What every layer shares: the protocol, errors, results, profiles, files and imports."""
