module plate
contains
  subroutine load(cells)
    integer :: cells
    write (*, '(a)') '!'
    flush (6)
    read (*, *) cells ! blocks
  end subroutine
end module

subroutine prepare(cells)
  use plate
  integer :: cells
  call load(cells)
  cells = cells + 1
end subroutine

program simulate
  integer :: cells
  call prepare(cells)
  print *, cells
end program
