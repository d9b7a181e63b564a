"""Runs kgen's OpenCL kernels on CUDA memory. NVIDIA's OpenCL compiler gives PTX, which the CUDA driver can launch.

Importing this needs neither CUDA nor `cuda-bindings`.
"""
