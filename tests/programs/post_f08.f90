! Rank 0 sends rank 1 a hundred messages of 12 bytes through each of two bindings.
subroutine old_binding(rank)
  use mpi
  integer :: rank, i, error, values(3)
  do i = 1, 100
    values = i
    if (rank == 0) call MPI_Send(values, 3, MPI_INTEGER, 1, 1, MPI_COMM_WORLD, error)
    if (rank == 1) call MPI_Recv(values, 3, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    if (any(values /= i)) error stop
  end do
end subroutine

program post
  use mpi_f08
  integer :: rank, i
  integer, asynchronous :: values(3)
  type(MPI_Request) :: request
  logical :: is_told
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call old_binding(rank)
  do i = 1, 100
    values = i * (1 - rank)
    if (rank == 0) call MPI_Isend(values, 3, MPI_INTEGER, 1, 2, MPI_COMM_WORLD, request)
    if (rank == 1) call MPI_Irecv(values, 3, MPI_INTEGER, 0, 2, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(values /= i)) error stop
  end do
  do
    inquire (file='stop', exist=is_told)
    if (is_told) exit
    call sleep(1)
  end do
  call MPI_Finalize()
end program
