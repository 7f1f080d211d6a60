/* The user's command in the benchmarks: it writes CLOCK_MONOTONIC to a FIFO as soon as it starts. */
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **arguments) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long nanoseconds = now.tv_sec * 1000000000LL + now.tv_nsec;
    return count != 2 || write(open(arguments[1], O_WRONLY), &nanoseconds, 8) != 8;
}
