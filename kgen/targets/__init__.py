"""Hardware facts as data, and the quirks of each driver by name."""

from kgen.targets.hardware import CPU, GPU, Target, named
