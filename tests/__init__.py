import os

from threadpoolctl import threadpool_limits

# Tests run in parallel, where idle BLAS threads would spin on each other's cores. The variables
# serve child processes, and the call a library that one of pytest's plugins has already loaded.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
threadpool_limits(1, user_api="blas")
