#pragma once
// The calls for programmatic dependent launch, which NVRTC 12 has built in and NVRTC 13 does not.
inline __device__ void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
inline __device__ void cudaTriggerProgrammaticLaunchCompletion() { asm volatile("griddepcontrol.launch_dependents;"); }
