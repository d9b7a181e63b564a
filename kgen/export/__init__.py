"""Ahead-of-time export: an OpenCL source, a C header and a manifest. None of it needs a device."""

from kgen.export.calls import HostCall
from kgen.export.fast import build_for_target
from kgen.export.folder import export_name, files_of, shared_files, stale, write
from kgen.export.manifest_file import read_manifest
from kgen.export.module import Module, SymbolicTrace, build_module
