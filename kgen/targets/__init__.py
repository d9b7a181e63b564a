"""Hardware facts as data, and the quirks of each driver by name."""

from kgen.targets.hardware import Target
from kgen.targets.profiles import CPU, GPU, named
