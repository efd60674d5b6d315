! Rank 0 waits for rank 1 three times, once through each of MPI's Fortran bindings.
subroutine prepare()
  real(8) :: start, now
  real(8), volatile :: total
  call cpu_time(start)
  now = start
  total = 0
  do while (now < start + 0.004d0)
    do i = 1, 50000
      total = total + i
    end do
    call cpu_time(now)
  end do
end subroutine

subroutine by_header(rank)
  include 'mpif.h'
  integer :: rank, token, error
  token = 0
  if (rank == 0) call mpi_recv(token, 1, mpi_integer, 1, 1, mpi_comm_world, mpi_status_ignore, error)
  if (rank == 1) call prepare()
  if (rank == 1) call mpi_ssend(token, 1, mpi_integer, 0, 1, mpi_comm_world, error)
end subroutine

subroutine by_module(rank)
  use mpi
  integer :: rank, error
  if (rank == 1) call prepare()
  call mpi_barrier(mpi_comm_world, error)
end subroutine

subroutine by_f08(rank, is_over)
  use mpi_f08
  integer :: rank
  logical :: is_over
  if (rank == 1) call prepare()
  inquire(file='stop', exist=is_over)
  call mpi_bcast(is_over, 1, mpi_logical, 1, mpi_comm_world)
end subroutine

program bindings
  use mpi
  integer :: rank, error
  logical :: is_over = .false.
  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  do while (.not. is_over)
    call by_header(rank)
    call by_module(rank)
    call by_f08(rank, is_over)
  end do
  call mpi_finalize(error)
end program
