#pragma once

#include <string_view>

namespace nimbus {

// The system calls that a sandbox may make with any arguments: files, memory, processes, signals, time,
// sockets and IPC. Left out are those for mounts, modules, keyrings, BPF, io_uring, userfaultfd, performance
// counters and the machine's own state. runc skips a name that the architecture lacks.
inline constexpr std::string_view kPlainSystemCalls = R"(
read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee
copy_file_range open openat openat2 creat close close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2
stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64
getcwd chdir fchdir chroot mkdir mkdirat rmdir mknod mknodat link linkat unlink unlinkat symlink symlinkat
readlink readlinkat rename renameat renameat2 chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat
umask utime utimes utimensat futimesat truncate ftruncate fallocate fadvise64 readahead
fsync fdatasync sync syncfs sync_file_range
getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr
removexattr lremovexattr fremovexattr
inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
eventfd eventfd2 io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents
brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall
membarrier memfd_create pkey_alloc pkey_free pkey_mprotect get_mempolicy
fork vfork execve execveat exit exit_group wait4 waitid kill tkill tgkill pidfd_open pidfd_send_signal
getpid getppid gettid getpgid setpgid getpgrp getsid setsid prctl arch_prctl personality
ptrace process_vm_readv process_vm_writev seccomp
landlock_create_ruleset landlock_add_rule landlock_restrict_self
futex futex_waitv rseq set_tid_address set_robust_list get_robust_list restart_syscall
getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid
setresgid setfsuid setfsgid setgroups capget capset
getrlimit setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set getcpu
sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval
rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo
rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause
time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer
timer_create timer_delete timer_gettime timer_settime timer_getoverrun
timerfd_create timerfd_gettime timerfd_settime uname sysinfo getrandom
bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg
shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
)";

}  // namespace nimbus
