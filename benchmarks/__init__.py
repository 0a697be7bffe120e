"""Programs that measure adaprops and write the files under reports/."""
