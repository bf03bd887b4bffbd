<?php
require __DIR__ . '/../src/bootstrap.php';

if (isset($_POST['name'])) {
    $staff = isset($_GET['admin']);
    $id = {{word sign_in}}($staff ? 'admins' : 'customers', $staff ? 'username' : 'email', $_POST['name'], $_POST['password'] ?? '');
    if ($id) {
        $_SESSION[$staff ? 'admin' : 'customer'] = $id;
        header('Location: ' . ($staff ? '/admin/' : '/cart'));
        exit;
    }
}
$title = '{{either Sign in ;; Log in ;; Welcome back}}';

require __DIR__ . '/../templates/header.php';
?>
<?php if (isset($_POST['name'])): ?>
<p class="error">{{either Those details did not match. ;; Wrong name or password. ;; Please try again.}}</p>
<?php endif; ?>
<form method="post">
  <label>{{either Email ;; Email address ;; Your email}} <input name="name" required></label>
  <label>Password <input name="password" type="password" required></label>
  <button>{{either Continue ;; Submit ;; Go}}</button>
</form>
<?php require __DIR__ . '/../templates/footer.php';
