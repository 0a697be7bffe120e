"""The public functions of `import adaprops` that run checks and measurements."""
