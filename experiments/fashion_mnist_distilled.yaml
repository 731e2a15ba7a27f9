# Goes after fashion_mnist_student.yaml: the same student, with the full model as its teacher.
experiment: fashion_mnist
task:
  techniques:
    - {type: distillation, teacher: runs/fashion_mnist}
