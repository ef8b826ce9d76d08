// Counter-based random numbers; counter.py is the twin.
#include "types.cuh"

__device__ inline u64 mix(u64 z) {
  z += 0x9E3779B97F4A7C15ull;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
  return z ^ (z >> 31);
}

__device__ inline u64 subkey(u64 key, u64 index) { return mix(key + index * 0x9E3779B97F4A7C15ull); }

__device__ inline u32 below(u64 random, u32 n) { return (u32)(((random >> 32) * n) >> 32); }
