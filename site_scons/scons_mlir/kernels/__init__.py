"""What back ends share about kernels: schedules, packing and elementary functions."""
