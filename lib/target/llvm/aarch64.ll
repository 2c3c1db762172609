; The gate's part for AArch64. The words that it compares are those of runtime/cpu.h.

declare i64 @getauxval(i64)
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)

; Linux's AT_HWCAP and AT_HWCAP2. On other systems nothing calls it.
define internal <5 x i32> @probe() alwaysinline {
  %first = call i64 @getauxval(i64 16)
  %second = call i64 @getauxval(i64 26)
  %hwcap = trunc i64 %first to i32
  %hwcap2 = trunc i64 %second to i32
  %one = insertelement <5 x i32> zeroinitializer, i32 %hwcap, i32 0
  %two = insertelement <5 x i32> %one, i32 %hwcap2, i32 1
  ret <5 x i32> %two
}

; Rounds to nearest, keeps denormals and traps nothing. Returns the mode that was.
define internal i64 @reset_mode() alwaysinline {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 0)
  ret i64 %mode
}

define internal void @restore_mode(i64 %mode) alwaysinline {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}
