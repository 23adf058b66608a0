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
