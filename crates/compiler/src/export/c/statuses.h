#define FORGE_NOT_A_NUMBER 1    /* A result is NaN, as all are if an argument breaks its bounds. */
#define FORGE_NO_MEMORY 2
#define FORGE_WRONG_PROCESSOR 3 /* It is older than --cpu. */
#define FORGE_NO_DRIVER 4       /* There is no NVIDIA driver for CUDA 12 or later. */
#define FORGE_WRONG_GPU 5       /* It is older than every --cuda-arch. */
#define FORGE_CUDA_FAILED 6     /* The driver refused, as it does if no context is current. */
