"""Count and weigh k-mers: arrays in, arrays out."""
