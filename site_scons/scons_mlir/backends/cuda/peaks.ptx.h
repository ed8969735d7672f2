R"(
.version 6.5
.target sm_75
.address_size 64

// Each thread loads 16 bytes four times in a turn. `bytes` is a multiple of the grid's turn.
.visible .entry read_memory(.param .u64 data, .param .u64 bytes) {
  .reg .pred %p;
  .reg .b32 %r<4>;
  .reg .b64 %at, %end, %step, %start;
  .reg .f32 %sum, %f<16>;
  ld.param.u64 %start, [data];
  ld.param.u64 %end, [bytes];
  add.u64 %end, %end, %start;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %tid.x;
  mov.u32 %r2, %nctaid.x;
  mad.wide.u32 %at, %r0, 16384, %start;
  mad.wide.u32 %at, %r1, 16, %at;
  mul.wide.u32 %step, %r2, 16384;
  mov.f32 %sum, 0f00000000;
turn:
  ld.global.nc.v4.f32 {%f0, %f1, %f2, %f3}, [%at];
  ld.global.nc.v4.f32 {%f4, %f5, %f6, %f7}, [%at+4096];
  ld.global.nc.v4.f32 {%f8, %f9, %f10, %f11}, [%at+8192];
  ld.global.nc.v4.f32 {%f12, %f13, %f14, %f15}, [%at+12288];
  fma.rn.f32 %sum, %f0, %f1, %sum;
  fma.rn.f32 %sum, %f2, %f3, %sum;
  fma.rn.f32 %sum, %f4, %f5, %sum;
  fma.rn.f32 %sum, %f6, %f7, %sum;
  fma.rn.f32 %sum, %f8, %f9, %sum;
  fma.rn.f32 %sum, %f10, %f11, %sum;
  fma.rn.f32 %sum, %f12, %f13, %sum;
  fma.rn.f32 %sum, %f14, %f15, %sum;
  add.u64 %at, %at, %step;
  setp.lt.u64 %p, %at, %end;
  @%p bra turn;
  setp.eq.f32 %p, %sum, 0fC2280000; // never, but the compiler cannot know
  @%p st.global.f32 [%start], %sum;
  ret;
}

// Eight multiply-adds for each thread and step.
.visible .entry multiply_f32(.param .u64 data, .param .u64 steps) {
  .reg .pred %p;
  .reg .b32 %left;
  .reg .b64 %start, %steps;
  .reg .f32 %x, %f<8>;
  ld.param.u64 %start, [data];
  ld.param.u64 %steps, [steps];
  cvt.u32.u64 %left, %steps;
  ld.global.f32 %x, [%start+32];
  ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%start];
  ld.global.v4.f32 {%f4, %f5, %f6, %f7}, [%start+16];
step:
  fma.rn.f32 %f0, %f0, %x, %f0;
  fma.rn.f32 %f1, %f1, %x, %f1;
  fma.rn.f32 %f2, %f2, %x, %f2;
  fma.rn.f32 %f3, %f3, %x, %f3;
  fma.rn.f32 %f4, %f4, %x, %f4;
  fma.rn.f32 %f5, %f5, %x, %f5;
  fma.rn.f32 %f6, %f6, %x, %f6;
  fma.rn.f32 %f7, %f7, %x, %f7;
  sub.s32 %left, %left, 1;
  setp.gt.s32 %p, %left, 0;
  @%p bra step;
  fma.rn.f32 %f0, %f1, %f2, %f0;
  fma.rn.f32 %f0, %f3, %f4, %f0;
  fma.rn.f32 %f0, %f5, %f6, %f0;
  setp.gt.f32 %p, %f0, %f7;
  @%p st.global.f32 [%start], %f0;
  ret;
}

// Four products of 16x8 by 8x8 for each warp and step, with sums in f32.
.visible .entry multiply_f16(.param .u64 data, .param .u64 steps) {
  .reg .pred %p;
  .reg .b32 %left, %a<4>;
  .reg .b64 %start, %steps;
  .reg .f32 %f<16>;
  ld.param.u64 %start, [data];
  ld.param.u64 %steps, [steps];
  cvt.u32.u64 %left, %steps;
  ld.global.v4.b32 {%a0, %a1, %a2, %a3}, [%start];
  ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%start+16];
  ld.global.v4.f32 {%f4, %f5, %f6, %f7}, [%start+32];
  ld.global.v4.f32 {%f8, %f9, %f10, %f11}, [%start+48];
  ld.global.v4.f32 {%f12, %f13, %f14, %f15}, [%start+64];
step:
  mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
      {%f0, %f1, %f2, %f3}, {%a0, %a1}, {%a2}, {%f0, %f1, %f2, %f3};
  mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
      {%f4, %f5, %f6, %f7}, {%a0, %a1}, {%a3}, {%f4, %f5, %f6, %f7};
  mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
      {%f8, %f9, %f10, %f11}, {%a2, %a3}, {%a0}, {%f8, %f9, %f10, %f11};
  mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
      {%f12, %f13, %f14, %f15}, {%a2, %a3}, {%a1}, {%f12, %f13, %f14, %f15};
  sub.s32 %left, %left, 1;
  setp.gt.s32 %p, %left, 0;
  @%p bra step;
  fma.rn.f32 %f0, %f4, %f8, %f0;
  setp.gt.f32 %p, %f0, %f12;
  @%p st.global.f32 [%start], %f0;
  ret;
}
)"
