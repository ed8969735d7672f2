"""The attributes by which the stage 'launches', and a user's options, speak to a back end."""

#: On a call: the number of its chain, or that every block repeats it.
CHAIN, REPEATED = "scons_mlir.chain", "scons_mlir.repeated"
#: On a parameter that only repeated kernels write and only this launch reads: its buffer's number.
TEMPORARY = "scons_mlir.temporary"
#: On the function and on its gpu.func: the names of its kernels.
MEMBERS = "scons_mlir.members"
#: On a kernel: its f32 products may keep only 10 bits of each factor's 23.
TF32 = "scons_mlir.tf32"
#: On a kernel: its products may round their factors to bf16.
BF16 = "scons_mlir.bf16"
