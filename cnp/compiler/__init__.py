"""The compiler, a folder for each phase. `passes` lists what they do, in order."""
