"""Ahead-of-time export: an OpenCL source, a C header and a manifest. None of it needs a device."""

from kgen.export.assembly import Assembly, Draft, assemble
from kgen.export.calls import Call
from kgen.export.folder import export_name, files_of, stale, write
from kgen.export.manifest import read_manifest
from kgen.export.tuned import tuned
