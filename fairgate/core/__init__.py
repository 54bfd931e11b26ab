"""What every package needs: errors, records, hashes, the clock and years."""
