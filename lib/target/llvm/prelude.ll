; What every model needs around its own code: the few routines that work on the structures of
; include/cairn/abi.h, which abi.cmake fills in. Each model gets a private copy, so it links to no
; library of ours.
;
; A routine that returns i1 returns false after it has recorded a failure.

${abi_types}
; block, size
%slot = type { ptr, i64 }

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.umax.i64(i64, i64)
declare i32 @llvm.smax.i32(i32, i32)

; --- The context

define internal i1 @prelude$begin(ptr %context) alwaysinline {
  %size = load i32, ptr %context, align 4
  %end = getelementptr %run_context, ptr null, i32 0, i32 ${run_context.seed}
  %wanted = ptrtoint ptr %end to i32
  %fits = icmp uge i32 %size, %wanted
  br i1 %fits, label %clear, label %done
clear:
  %status = getelementptr %run_context, ptr %context, i32 0,
      i32 ${run_context.error}, i32 ${error.status}
  store i32 0, ptr %status, align 4
  br label %done
done:
  ret i1 %fits
}

define internal i32 @prelude$status(ptr %context) alwaysinline {
  %place = getelementptr %run_context, ptr %context, i32 0,
      i32 ${run_context.error}, i32 ${error.status}
  %status = load atomic i32, ptr %place monotonic, align 4
  ret i32 %status
}

define internal i1 @prelude$is_sound(ptr %context) alwaysinline {
  %status = call i32 @prelude$status(ptr %context)
  %sound = icmp eq i32 %status, 0
  ret i1 %sound
}

define internal i32 @prelude$workers(ptr %context) alwaysinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.workers}
  %given = load i32, ptr %place, align 4
  %workers = call i32 @llvm.smax.i32(i32 %given, i32 1)
  ret i32 %workers
}

; Tasks may fail at the same time. The one that sets the status writes the rest.
define internal void @prelude$fail(ptr %context, i32 %status, i32 %site, ptr %values, i64 %count)
    cold noinline {
  %error = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.error}
  %outcome = cmpxchg ptr %error, i32 0, i32 %status monotonic monotonic, align 4
  %first = extractvalue { i32, i1 } %outcome, 1
  br i1 %first, label %record, label %done
record:
  %site_place = getelementptr %error, ptr %error, i32 0, i32 ${error.site}
  store i32 %site, ptr %site_place, align 4
  %values_place = getelementptr %error, ptr %error, i32 0, i32 ${error.values}
  %bytes = shl i64 %count, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %values_place, ptr %values, i64 %bytes, i1 false)
  br label %done
done:
  ret void
}

; Fails with this status, or with an overflow if %needed is negative.
define internal i1 @prelude$lack(ptr %context, i32 %status, i32 %site, i64 %needed, i64 %given)
    cold noinline {
  %values = alloca [2 x i64], align 8
  store i64 %needed, ptr %values, align 8
  %second = getelementptr i64, ptr %values, i32 1
  store i64 %given, ptr %second, align 8
  %overflowed = icmp slt i64 %needed, 0
  %cause = select i1 %overflowed, i32 ${CAIRN_SIZE_OVERFLOW}, i32 %status
  call void @prelude$fail(ptr %context, i32 %cause, i32 %site, ptr %values, i64 2)
  ret i1 false
}

define internal i1 @prelude$poll(ptr %context) noinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.cancel}
  %flag = load ptr, ptr %place
  %absent = icmp eq ptr %flag, null
  br i1 %absent, label %go_on, label %read
read:
  %value = load atomic i32, ptr %flag monotonic, align 4
  %clear = icmp eq i32 %value, 0
  br i1 %clear, label %go_on, label %cancelled
cancelled:
  %ok = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_CANCELLED}, i32 -1, i64 0, i64 0)
  ret i1 %ok
go_on:
  ret i1 true
}

define internal void @prelude$trace(ptr %context, i32 %kernel, i64 %flops, i64 %bytes) noinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.trace}
  %trace = load ptr, ptr %place
  %absent = icmp eq ptr %trace, null
  br i1 %absent, label %done, label %report
report:
  %user_place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.trace_user}
  %user = load ptr, ptr %user_place
  call void %trace(ptr %user, i32 %kernel, i64 %flops, i64 %bytes)
  br label %done
done:
  ret void
}

; The first release's context ends before the seed.
define internal i64 @prelude$seed(ptr %context) alwaysinline {
  %size = load i32, ptr %context, align 4
  %last = getelementptr %run_context, ptr null, i32 0, i32 ${run_context.seed}
  %start = ptrtoint ptr %last to i32
  %present = icmp ugt i32 %size, %start
  br i1 %present, label %read, label %absent
read:
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.seed}
  %seed = load i64, ptr %place
  ret i64 %seed
absent:
  ret i64 0
}

define internal i64 @prelude$help(ptr %context, i32 %which, i64 %a, i64 %b, i64 %c) noinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.helpers}
  %helpers = load ptr, ptr %place
  %absent = icmp eq ptr %helpers, null
  br i1 %absent, label %failed, label %ask
ask:
  %call = load ptr, ptr %helpers
  %user_place = getelementptr %helpers, ptr %helpers, i32 0, i32 ${helpers.user}
  %user = load ptr, ptr %user_place
  %answer = call i64 %call(ptr %user, i32 %which, i64 %a, i64 %b, i64 %c)
  ret i64 %answer
failed:
  ret i64 -1
}

; A single task runs right here, and so do all of them if there are no other threads.
define internal void @prelude$launch(ptr %context, ptr %task, ptr %closure, i64 %count) noinline {
start:
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.parallel_for}
  %parallel_for = load ptr, ptr %place
  %present = icmp ne ptr %parallel_for, null
  %workers = call i32 @prelude$workers(ptr %context)
  %many_workers = icmp sgt i32 %workers, 1
  %many_tasks = icmp sgt i64 %count, 1
  %many = and i1 %many_workers, %many_tasks
  %spread = and i1 %present, %many
  br i1 %spread, label %parallel, label %test
parallel:
  %pool_place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.pool}
  %pool = load ptr, ptr %pool_place
  call void %parallel_for(ptr %pool, ptr %task, ptr %closure, i64 %count)
  ret void
test:
  %index = phi i64 [ 0, %start ], [ %next, %serial ]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %serial, label %done
serial:
  call void %task(ptr %closure, i64 %index, i32 0)
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

; --- Memory

define internal i1 @prelude$fits(i64 %needed, i64 %given) alwaysinline {
  %valid = icmp sge i64 %needed, 0
  %enough = icmp ule i64 %needed, %given
  %fits = and i1 %valid, %enough
  ret i1 %fits
}

define internal ptr @prelude$arena(ptr %context) alwaysinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.arena}
  %arena = load ptr, ptr %place
  ret ptr %arena
}

define internal ptr @prelude$weights(ptr %context) alwaysinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.weights}
  %weights = load ptr, ptr %place
  ret ptr %weights
}

define internal i1 @prelude$claim_arena(ptr %context, i32 %site, i64 %bytes) alwaysinline {
  %place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.arena_size}
  %given = load i64, ptr %place, align 8
  %fits = call i1 @prelude$fits(i64 %bytes, i64 %given)
  br i1 %fits, label %done, label %too_small
too_small:
  %ok = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_ARENA_TOO_SMALL},
      i32 %site, i64 %bytes, i64 %given)
  ret i1 %ok
done:
  ret i1 true
}

define internal i1 @prelude$report_size(ptr %context, i64 %bytes, ptr %answer) alwaysinline {
  %valid = icmp sge i64 %bytes, 0
  br i1 %valid, label %done, label %overflowed
overflowed:
  %ok = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_SIZE_OVERFLOW}, i32 -1, i64 %bytes, i64 0)
  ret i1 %ok
done:
  store i64 %bytes, ptr %answer, align 8
  ret i1 true
}

; Null if the size is negative, or there is no allocator or no memory.
define internal ptr @prelude$allocate(ptr %context, i64 %bytes) noinline {
  %place = getelementptr %run_context, ptr %context, i32 0,
      i32 ${run_context.allocator}, i32 ${allocator.allocate}
  %allocate = load ptr, ptr %place
  %present = icmp ne ptr %allocate, null
  %valid = icmp sgt i64 %bytes, 0
  %possible = and i1 %present, %valid
  br i1 %possible, label %ask, label %none
ask:
  %user_place = getelementptr %run_context, ptr %context, i32 0,
      i32 ${run_context.allocator}, i32 ${allocator.user}
  %user = load ptr, ptr %user_place
  %block = call ptr %allocate(ptr %user, i64 %bytes)
  ret ptr %block
none:
  ret ptr null
}

define internal void @prelude$free(ptr %context, ptr %block, i64 %bytes) noinline {
  %place = getelementptr %run_context, ptr %context, i32 0,
      i32 ${run_context.allocator}, i32 ${allocator.release}
  %release = load ptr, ptr %place
  %present = icmp ne ptr %release, null
  %held = icmp ne ptr %block, null
  %possible = and i1 %present, %held
  br i1 %possible, label %give_back, label %done
give_back:
  %user_place = getelementptr %run_context, ptr %context, i32 0,
      i32 ${run_context.allocator}, i32 ${allocator.user}
  %user = load ptr, ptr %user_place
  call void %release(ptr %user, ptr %block, i64 %bytes)
  br label %done
done:
  ret void
}

define internal void @prelude$release(ptr %context, ptr %slot) noinline {
  %block = load ptr, ptr %slot
  %size_place = getelementptr %slot, ptr %slot, i32 0, i32 1
  %size = load i64, ptr %size_place, align 8
  call void @prelude$free(ptr %context, ptr %block, i64 %size)
  store %slot zeroinitializer, ptr %slot, align 8
  ret void
}

define internal i1 @prelude$resize(ptr %context, i32 %site, ptr %slot, i64 %bytes) noinline {
  %size_place = getelementptr %slot, ptr %slot, i32 0, i32 1
  %size = load i64, ptr %size_place, align 8
  %fits = call i1 @prelude$fits(i64 %bytes, i64 %size)
  br i1 %fits, label %done, label %grow
grow:
  %doubled = shl i64 %size, 1
  %new_size = call i64 @llvm.umax.i64(i64 %bytes, i64 %doubled)
  %new = call ptr @prelude$allocate(ptr %context, i64 %new_size)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %no_memory, label %move
no_memory:
  %ok = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_OUT_OF_MEMORY},
      i32 %site, i64 %new_size, i64 0)
  ret i1 %ok
move:
  %old = load ptr, ptr %slot
  call void @llvm.memcpy.p0.p0.i64(ptr %new, ptr %old, i64 %size, i1 false)
  call void @prelude$free(ptr %context, ptr %old, i64 %size)
  store ptr %new, ptr %slot
  store i64 %new_size, ptr %size_place, align 8
  br label %done
done:
  ret i1 true
}

; --- The caller's values

; Keeps the output's memory if it is large enough. Otherwise only the allocator's is replaced.
define internal i1 @prelude$claim_output(ptr %context, i32 %site, ptr %value, i32 %dtype, i32 %rank,
                                       i64 %bytes) noinline {
  store i32 0, ptr %value, align 4 ; its kind
  %tensor = getelementptr %value, ptr %value, i32 0, i32 ${value.tensor}
  store i32 %dtype, ptr %tensor, align 4
  %rank_place = getelementptr %tensor, ptr %tensor, i32 0, i32 ${tensor.rank}
  store i32 %rank, ptr %rank_place, align 4
  %allocated_place = getelementptr %tensor, ptr %tensor, i32 0, i32 ${tensor.allocated}
  %capacity_place = getelementptr %tensor, ptr %tensor, i32 0, i32 ${tensor.capacity}
  %data_place = getelementptr %tensor, ptr %tensor, i32 0, i32 ${tensor.data}
  %capacity = load i64, ptr %capacity_place, align 8
  %data = load ptr, ptr %data_place
  %absent = icmp eq ptr %data, null
  br i1 %absent, label %allocate, label %measure
measure:
  %fits = call i1 @prelude$fits(i64 %bytes, i64 %capacity)
  br i1 %fits, label %done, label %ask_owner
ask_owner:
  %allocated = load i32, ptr %allocated_place, align 4
  %is_callers = icmp eq i32 %allocated, 0
  br i1 %is_callers, label %too_small, label %allocate
too_small:
  %small = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_OUTPUT_TOO_SMALL},
      i32 %site, i64 %bytes, i64 %capacity)
  ret i1 %small
allocate:
  call void @prelude$free(ptr %context, ptr %data, i64 %capacity)
  %size = call i64 @llvm.umax.i64(i64 %bytes, i64 1)
  %block = call ptr @prelude$allocate(ptr %context, i64 %size)
  %granted = icmp ne ptr %block, null
  %owned = zext i1 %granted to i32
  %strided_place = getelementptr %tensor, ptr %tensor, i32 0, i32 ${tensor.strided}
  store i32 0, ptr %strided_place, align 4
  store i32 %owned, ptr %allocated_place, align 4
  store i64 %size, ptr %capacity_place, align 8
  store ptr %block, ptr %data_place
  br i1 %granted, label %done, label %no_memory
no_memory:
  %ok = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_OUT_OF_MEMORY}, i32 %site, i64 %size, i64 0)
  ret i1 %ok
done:
  ret i1 true
}
