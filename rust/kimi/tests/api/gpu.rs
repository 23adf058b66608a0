use super::*;

#[test]
#[ignore = "needs a GPU, or kimi-emulate"]
fn tokens_are_those_of_the_cpu() {
    let [gpu, cpu] = [Device::Cuda, Device::Cpu].map(|device| {
        let model = builder().device(device).open(DEMO).unwrap();
        assert_eq!(model.info().device, device);
        let mut session = prompted(&model, "It was");
        tokens_of(session.generate(greedy(), &at_most(3)).unwrap())
    });
    assert_eq!(gpu, cpu);
}

#[test]
#[ignore = "needs a GPU, or kimi-emulate"]
fn kernels_and_sums_are_chosen_or_refused() {
    let cuda = || builder().device(Device::Cuda);
    let model = cuda().gpu_kernels(kimi::GpuKernels::Portable).open(DEMO).unwrap();
    assert_eq!(model.info().gpu_kernels, kimi::GpuKernels::Portable);
    assert_eq!(model.info().all_reduce, kimi::AllReduce::Auto);
    let refusal = cuda().all_reduce(kimi::AllReduce::Peer).open(DEMO).unwrap_err();
    assert!(refusal.to_string().contains("tensor_parallel"), "{refusal}");
}
