experiment: fashion_mnist
