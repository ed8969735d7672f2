R"(
.version 8.0
.target sm_90a
.address_size 64

// A product of 64x16 by 16x64 for every four warps and step, with sums in f32.
.visible .entry multiply_f16(.param .u64 data, .param .u64 steps) {
  .shared .align 1024 .b8 right[8192];
  .reg .pred %p;
  .reg .b32 %left, %a<4>;
  .reg .b64 %start, %steps, %b;
  .reg .f32 %f<32>;
  ld.param.u64 %start, [data];
  ld.param.u64 %steps, [steps];
  cvt.u32.u64 %left, %steps;
  ld.global.v4.b32 {%a0, %a1, %a2, %a3}, [%start];
  mov.u64 %b, right;
  shr.u64 %b, %b, 4;
  or.b64 %b, %b, 0x4000004000000000; // rows of 128 bytes, swizzled
  wgmma.fence.sync.aligned;
step:
  wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
      {%f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7, %f8, %f9, %f10, %f11, %f12, %f13, %f14, %f15,
       %f16, %f17, %f18, %f19, %f20, %f21, %f22, %f23, %f24, %f25, %f26, %f27, %f28, %f29, %f30, %f31},
      {%a0, %a1, %a2, %a3}, %b, 1, 1, 1, 0;
  sub.s32 %left, %left, 1;
  setp.gt.s32 %p, %left, 0;
  @%p bra step;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  setp.gt.f32 %p, %f0, %f31;
  @%p st.global.f32 [%start+16], %f0;
  ret;
}
)"
