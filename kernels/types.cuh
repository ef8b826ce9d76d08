// NVRTC has no stdint.h or math.h.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define ALL_LANES 0xffffffffu
#define INF __int_as_float(0x7f800000)

#ifndef DYNAMIC_SHARED  // the host emulator has its own
#define DYNAMIC_SHARED(type, name) \
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[]; \
  type* name = (type*)dynamic_shared_bytes
#endif
