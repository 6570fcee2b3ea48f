"""What lies in the scratchpad and when: fusion groups, tiles and buffers."""
