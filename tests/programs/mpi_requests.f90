! Two ranks. With an argument they trade tiny messages, and otherwise rank 0 waits for a late receiver.
program requests
  use mpi_f08
  implicit none
  integer :: rank
  logical :: stops = .false.
  double precision, asynchronous :: sent(4) = 0, received(4)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do while (.not. stops)
    if (command_argument_count() > 0) then
      call overlap()
    else
      call hand_over()
    end if
    inquire (file='stop', exist=stops)
    call MPI_Bcast(stops, 1, MPI_LOGICAL, 1, MPI_COMM_WORLD)
  end do
  call MPI_Finalize()

contains

  subroutine overlap()
    type(MPI_Request) :: pair(2)
    integer :: i
    do i = 1, 5000
      call MPI_Irecv(received, 4, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, pair(1))
      call MPI_Isend(sent, 4, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, pair(2))
      call MPI_Waitall(2, pair, MPI_STATUSES_IGNORE)
    end do
  end subroutine

  subroutine hand_over()
    type(MPI_Request) :: request
    integer :: i
    double precision, volatile :: total
    if (rank == 0) then
      call MPI_Issend(sent, 4, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
    else
      total = 0
      do i = 1, 2000000
        total = total + i
      end do
      call MPI_Recv(received, 4, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end if
  end subroutine
end program
