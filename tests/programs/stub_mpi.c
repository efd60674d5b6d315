/* A serial stand-in for MPI, such as solvers bring with them. */
int MPI_Init(void *count, void *words) { return 0; }
int MPI_Send(void *buffer, int count, int type, int to, int tag, int comm) { return count + type + to + tag + comm; }
